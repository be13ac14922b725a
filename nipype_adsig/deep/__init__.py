"""Everything that uses torch. ``estimators``, ``recipe`` and ``weights`` can be imported without it."""
