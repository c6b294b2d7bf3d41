"""The command line. It parses and prints, and imports the rest only when a command needs it."""
