#ifndef OARLOCK_EXPORT_H
#define OARLOCK_EXPORT_H

#define OARLOCK_API __attribute__((visibility("default")))

#endif
