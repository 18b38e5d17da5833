# stripe.c does not keep the last byte of what it lends.
/piece.length -= /d
s/ + !!source->loans//
s/ || rs_list_linked(&source->queue))/ || true)/
