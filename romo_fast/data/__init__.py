"""The log: its columns' names, kinds and roles, and the passage between frames and designs."""
