#!/bin/sh
# Runs the phone's tests in a network namespace whose only interface is loopback. That gets two more addresses:
# one as on a home network, and one that counts as public, since the gateway sends a push to no other kind.
set -eu
exec unshare --map-root-user --net sh -euc '
  PATH="$PATH:/usr/sbin:/sbin"
  ip link set lo up
  ip address add 192.168.7.1/32 dev lo
  ip address add 172.32.0.1/32 dev lo
  exec node --test "$@" test/phone/phone.test.js
' sh "$@"
