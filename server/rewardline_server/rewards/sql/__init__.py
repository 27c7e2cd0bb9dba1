"""The `sql` reward: a query is right if it returns the gold query's rows."""
