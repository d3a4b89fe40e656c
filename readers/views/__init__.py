"""Views: some of a dataset's records, with their own counts and fitted statistics."""
