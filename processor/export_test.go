package processor

// Watermark returns the position before which every event is done.
func (s *Stream) Watermark() Position { return s.readWatermark().Position }
