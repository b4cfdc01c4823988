"""`ligate merge`: one file from the shards, each with its own header and EOF marker, that other tools wrote."""
