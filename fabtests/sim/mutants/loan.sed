# stripe.c does not keep the last byte of what it lends.
/piece->length -= piece/s/-= .*/-= 0;/
s/ + !!source->loans//
s/ || rs_list_linked(&source->queue))/ || true)/
