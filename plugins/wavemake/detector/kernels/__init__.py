"""Shared arithmetic, and the CPU and GPU code that schedules it."""
