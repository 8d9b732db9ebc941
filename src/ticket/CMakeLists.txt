oarlock_add_layer(ticket USES device SOURCES format.cpp outlet.cpp socket.cpp ticket.cpp)
