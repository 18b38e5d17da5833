# frames.c forgets what an atomic fetched as soon as it has sent the answer once.
/^\tchannel->owed = 0;$/a\
if (*kept->frame == RS_FRAME_ANSWER && kept->length == sizeof(struct rs_wire_answer) + 8)\
	memset(kept->frame + sizeof(struct rs_wire_answer), 0, 8);
