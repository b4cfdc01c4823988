"""Writing one file from many workers: each stages a part, and the store concatenates the parts."""
