"""Every list is a feed: a source proposes and orders items, and the feed's rules filter and place them."""
