"""Faster routes to plain tensor operations, and the choice of device."""
