# stripe.c sends a closed lane's pieces again without waiting for the peer's fence.
s/channel->orphans, &lane->flights/channel->resends, \&lane->flights/
