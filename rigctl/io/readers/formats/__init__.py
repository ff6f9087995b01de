"""The reader of each file format that rigctl knows. A lab's own registers in the same way."""
