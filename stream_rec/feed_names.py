"""The names of the built-in feeds and of the kinds of source, which the settings and the client share."""

# The lists that need no settings. No other feed can be given such a name.
PERSONAL, SIMILAR, TRENDING = "~personal", "~similar", "~trending"
BUILT_IN_SOURCES = {PERSONAL: "personal", SIMILAR: "similar", TRENDING: "trending"}

SEEDED = ("similar", "together")  # the sources whose lists belong to an item, and not to a user
OWN_ITEMS = ("continue", "again")  # those that list only what the user has had, and so are never topped up
