"""The parts of the reader: bytes to cells, cells to a table, a table to readings."""
