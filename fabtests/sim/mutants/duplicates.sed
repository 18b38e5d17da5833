# frames.c takes a frame that it has seen before as if it were new.
s/(envelope.sequence == channel->received)/((int32_t)(envelope.sequence - channel->received) <= 0 \&\& (channel->received = envelope.sequence, true))/
