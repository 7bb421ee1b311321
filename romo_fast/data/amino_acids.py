"""Descriptors for columns of protein letters, so that like residues teach each other."""

import numpy as np

from romo_fast.data.schema import Schema

FEWEST_LETTERS = 8  # fewer could be any code, such as DNA's
MOST_POSITIONS = 40  # beyond, the descriptors would make the log too wide for the processes

# Hydropathy (Kyte and Doolittle 1982), volume in Å³ (Zamyatnin 1972), and charge at pH 7.
PROPERTIES = {
    "A": (1.8, 88.6, 0),
    "C": (2.5, 108.5, 0),
    "D": (-3.5, 111.1, -1),
    "E": (-3.5, 138.4, -1),
    "F": (2.8, 189.9, 0),
    "G": (-0.4, 60.1, 0),
    "H": (-3.2, 153.2, 0),
    "I": (4.5, 166.7, 0),
    "K": (-3.9, 168.6, 1),
    "L": (3.8, 166.7, 0),
    "M": (1.9, 162.9, 0),
    "N": (-3.5, 114.1, 0),
    "P": (-1.6, 112.7, 0),
    "Q": (-3.5, 143.8, 0),
    "R": (-4.5, 173.4, 1),
    "S": (-0.8, 89.0, 0),
    "T": (-0.7, 116.1, 0),
    "V": (4.2, 140.0, 0),
    "W": (-0.9, 227.8, 0),
    "Y": (-1.3, 193.6, 0),
}


def residue_tables(schema: Schema) -> dict[int, np.ndarray]:
    """By input, a row for each level, where the levels are all amino acids' letters."""
    tables = {
        number: np.array([PROPERTIES[letter] for letter in column.levels], float)
        for number, column in enumerate(schema.inputs)
        if len(column.levels) >= FEWEST_LETTERS and PROPERTIES.keys() >= set(column.levels)
    }
    return tables if len(tables) <= MOST_POSITIONS else {}
