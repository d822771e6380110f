"""md.why: the cells and the arithmetic behind one number, and a check of it."""
