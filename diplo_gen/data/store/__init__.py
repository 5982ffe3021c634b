"""The run folder. All the SQL is here."""
