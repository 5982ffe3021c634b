"""Games as data: their targets, the run folder, other projects' files, and arrays."""
