"""What every suite needs: processes, rounds, memory and tables."""
