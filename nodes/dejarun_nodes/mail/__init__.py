"""E-mail: sending over SMTP, and a trigger over IMAP."""
