package api

// MirrorSendPath is where one relay posts an item to another that mirrors its
// recipient, when the relay with the mailbox cannot be reached.
const MirrorSendPath = "/send/mirror"
