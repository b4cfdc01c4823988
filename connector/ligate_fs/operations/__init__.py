"""What takes many requests, and can be killed and run again: concat, copy, move, remove, commit and gc."""
