"""What every list is ranked from: the item table, trends, pairs, content and the catalogue."""
