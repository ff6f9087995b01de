"""From a requested stimulus to flows and valves, under the interlocks."""
