"""Place a Bookshelf design with Coloquinte, as a process of its own: DESIGN.aux OUT.pl."""

import sys

import coloquinte

if __name__ == "__main__":
    circuit = coloquinte.Circuit.read_ispd(sys.argv[1])
    parameters = coloquinte.ColoquinteParameters(3)
    circuit.place_global(parameters)
    circuit.place_detailed(parameters)
    circuit.write_placement(sys.argv[2])
