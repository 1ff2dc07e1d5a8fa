"""Place a Bookshelf design with Coloquinte, as a process of its own: DESIGN.aux OUT.pl EFFORT [free | own | FILE.pl].

Coloquinte legalises movable macros badly. So it does best if they are fixed first: where its `own` first pass has
legalised them, or where another placer's `.pl` file has them.
"""

import sys

import coloquinte


def main(design: str, out: str, effort: str, macros: str) -> None:
    circuit = coloquinte.Circuit.read_ispd(design)
    parameters = coloquinte.ColoquinteParameters(int(effort))
    if macros == "own":
        circuit.place_global(parameters)
        circuit.legalize(parameters)
    elif macros != "free":
        circuit.load_placement(macros)
    if macros != "free":
        nodes = zip(circuit.cell_is_fixed, circuit.cell_height, strict=True)
        row = circuit.row_height
        circuit.cell_is_fixed = [fixed or height > row for fixed, height in nodes]
    circuit.place_global(parameters)
    circuit.place_detailed(parameters)
    circuit.write_placement(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
