"""The ring on the CPU, served by the same workers as ordinary launches."""
