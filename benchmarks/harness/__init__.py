"""What every suite needs: processes, rounds, memory, the machine's ceilings and tables."""
