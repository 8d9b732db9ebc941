oarlock_add_layer(graph USES ops SOURCES
  capture.cpp dot.cpp footprint.cpp footprint_pages.cpp graph.cpp memory.cpp planner.cpp precedence.cpp recorder.cpp
  recording.cpp replay.cpp timetable.cpp turn.cpp)
