from ligate_sink.reading.sources import Prefetched as Prefetched
