"""The built-in stages, which are ligate's own commands, and samples of regions."""
