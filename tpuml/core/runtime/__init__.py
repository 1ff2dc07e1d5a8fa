"""How code runs: compilation, devices, threads, clocks and signals."""
