"""What the window shows, and how it is read from sessions and files."""
