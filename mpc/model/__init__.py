"""Learns the plant from its recorded signals, and says how sure that is. It knows no plan."""
