"""Which record goes where: permutations, hosts, balance and buckets. Nothing here reads a file."""
