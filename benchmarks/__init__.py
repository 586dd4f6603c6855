"""Time and memory of every command, on Linux: python -m benchmarks --help"""
