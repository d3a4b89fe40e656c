"""What is published: statistics, the catalog, and how one dataset safely replaces another."""
