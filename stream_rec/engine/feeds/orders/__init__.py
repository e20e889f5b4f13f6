"""What is learned from whole orders and visits: which items go together, and when an item is due again."""
