"""What a build keeps only while it runs: the listing, packs, tasks and the lock."""
