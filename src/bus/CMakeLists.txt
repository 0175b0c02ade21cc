tensorbus_add_part(bus
  SOURCES
    bus_address.cpp control.cpp description.cpp endpoint.cpp envelope.cpp folder.cpp inlet.cpp
    latency.cpp lease.cpp message.cpp names.cpp outlet.cpp parcel.cpp peer_name.cpp publisher.cpp
    publisher_core.cpp publisher_memory.cpp publisher_peers.cpp ring.cpp service.cpp socket.cpp
    status.cpp subscriber.cpp subscriber_core.cpp subscriber_peers.cpp topics.cpp wakeups.cpp
  USES tensorbus_memory)
