"""The fly and the mouse, and what the sensors and the microscope see of them."""
