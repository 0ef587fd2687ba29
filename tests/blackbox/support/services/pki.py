"""A certificate authority for the origins."""

import ipaddress
import ssl
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


@dataclass
class Identity:
    certificate_file: Path
    key_file: Path

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate_file, self.key_file)
        return context


def _name(text):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(text):
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text)


def _usage(signs_certificates):
    return x509.KeyUsage(
        digital_signature=True, content_commitment=False, key_encipherment=False,
        data_encipherment=False, key_agreement=False, key_cert_sign=signs_certificates,
        crl_sign=signs_certificates, encipher_only=False, decipher_only=False)


class Authority:
    def __init__(self, directory, name="Postern test root"):
        directory.mkdir(parents=True)
        self.directory = directory
        self._subject = _name(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        root = self._sign(self._key, self._subject, days=(-2, 30), is_ca=True)
        self.certificate_file, self.key_file = root.certificate_file, root.key_file

    def issue(self, *names, days=(-1, 7)):
        """A server's certificate for names or addresses, valid over `days` from now."""
        return self._sign(
            ec.generate_private_key(ec.SECP256R1()), _name("Postern test origin"), days, False,
            x509.SubjectAlternativeName(map(_alternative_name, names)),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]))

    def issue_client(self, name, days=(-1, 7)):
        return self._sign(ec.generate_private_key(ec.SECP256R1()), _name(name), days, False,
                          x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def _sign(self, key, subject, days, is_ca, *extensions):
        start, end = (datetime.now(timezone.utc) + timedelta(days=n) for n in days)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self._subject, subject, key.public_key(), serial).not_valid_before(start)
        builder = builder.not_valid_after(end)
        for extension in (x509.BasicConstraints(is_ca, None), _usage(is_ca)):
            builder = builder.add_extension(extension, critical=True)
        for extension in (
                x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
                x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
                *extensions):
            builder = builder.add_extension(extension, critical=False)
        pem = serialization.Encoding.PEM
        files = Identity(self.directory / f"{serial:x}.pem", self.directory / f"{serial:x}.key")
        files.certificate_file.write_bytes(
            builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        files.key_file.write_bytes(key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return files
