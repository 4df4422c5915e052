"""Each command parses, calls and writes. It imports the engine only when it runs."""
