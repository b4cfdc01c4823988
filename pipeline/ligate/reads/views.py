from ligate.reads.sorted_reads import ShardView

__all__ = ["ShardView"]
