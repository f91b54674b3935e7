"""How one piece of arithmetic is compiled for the CPU and for CUDA."""
