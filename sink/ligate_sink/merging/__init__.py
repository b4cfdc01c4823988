"""`ligate merge`: one file from the shards, each with its own header and end block, that other tools wrote."""
