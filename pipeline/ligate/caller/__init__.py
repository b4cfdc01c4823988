"""The haplotype caller. `ligate.caller.calling.Caller` is the way in."""
