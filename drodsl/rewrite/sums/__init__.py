"""A safe form for a sum of maxima that has too many pieces, and a bound from the other side."""
